# OFObject's -allowsWeakReference is true of a dying object.
a = new { w = weak self }
release a
