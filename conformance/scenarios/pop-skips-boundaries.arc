# A pop does not stop at the nearest boundary: it drains the pools inside its own too.
push outer
a = new; autorelease a
push inner
b = new; autorelease b
pop outer
expect dealloc b, a
