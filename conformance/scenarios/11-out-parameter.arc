# An error written through an __autoreleasing out-parameter outlives the callee's
# reference, and goes with the caller's pool.
push caller
error = new
retain-autorelease error   # *out = error
release error              # the callee's variable goes out of scope
expect alive error
pop caller
expect dealloc error
