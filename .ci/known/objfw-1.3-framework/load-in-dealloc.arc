# Weak variables are zeroed only by OFObject's -dealloc, and -retainWeakReference never refuses.
a = new { load w }
w = weak a
release a
