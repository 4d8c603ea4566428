# The getter waits for the same spinlock.
push p
a = new
b = new { get-atomic a }
store a b
release b
set-atomic a nil
