# An unused pool costs no page, and a push makes none. The pool still works when it is used.
push p
pop p
push p
a = new; autorelease a
pop p
expect dealloc a
