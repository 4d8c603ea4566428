# A thread with no pool does not leak: it holds its temporaries until it exits.
# No other thread's pop touches them.
push p
on worker { a = new; autorelease a }
b = new; autorelease b
pop p
expect dealloc b
exit worker
expect dealloc a
