# An atomic setter releases the old value under the property's spinlock.
a = new
b = new { set-atomic a nil }
store a b
release b
set-atomic a nil
