# An object that is never released stays; a released one goes at once;
# an autoreleased one goes at the end of its pool.
push p
kept = new
released = new
pooled = new
release released
expect dealloc released
autorelease pooled
expect dealloc none
pop p
expect dealloc pooled
expect alive kept
