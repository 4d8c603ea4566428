# objc_loadWeak keeps its object alive until the pool ends.
# objc_loadWeakRetained does not use the pool.
push p
a = new; wa = weak a
b = new; wb = weak b
load-autorelease wa
loaded = load wb
release a; release b; release loaded
expect dealloc b
pop p
expect dealloc a
