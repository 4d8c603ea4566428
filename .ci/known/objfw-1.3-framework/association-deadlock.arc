# A value is released under its owner's spinlock, and its own dealloc may need the same one.
repeat 1000 { a[i] = new }
repeat 1000 step 7 { b = new; attach a[i] b }
