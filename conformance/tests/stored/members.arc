push p
a = new
b = new subclass { attach self.1 a; local = retain self[1] }
c = new class
d = new byref-block { on t { w = weak self } }
d[1] = new nested-block
d[2] = new capturing-block
d[3] = new data-block
d[4] = new arc-block
d[5] = new stored-block
d[6] = new global-block
attach c a
attach-atomic c.1 b
attach-assign c.2 c
attach-copy c.3 d
repeat 2 { attach-atomic-copy c.i d[i] }
attached c.1
detach c
store a d
set a.1 d
set-atomic a.2 d
set-copy a.3 d
set-atomic-copy a d
fused-set a d
fused-set-atomic a d
fused-set-copy a d
fused-set-atomic-copy a nil
get a.1
get-atomic a.2
synchronize a
synchronize a { set-class a }
e = block-copy d
e = retain-block result
block-release e
zero x
clear x
