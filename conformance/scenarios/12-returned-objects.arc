# Returned objects that are claimed at once never enter the pool. Unclaimed, they do.
# The runtime decides that, and not the compiler: both halves make the same returns.
push p
a = new; return a; x = claim
b = new; return b; y = claim
release x; release y
expect dealloc a, b
c = new; return c
d = new; return d
expect dealloc none
pop p
expect dealloc d, c
