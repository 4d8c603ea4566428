# A count, and a pool's position, outgrow 16 bits, where runtimes often move to a second representation.
push outer
a = new
repeat 65536 { retain-autorelease a }
push inner
b = new; autorelease b
release a
pop inner
expect dealloc b
pop outer
expect dealloc a
