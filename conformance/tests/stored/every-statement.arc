declare unset
push p
a = new
b = new traced { local = retain self; release local }
c[2] = new own-count { local = self; x = weak self }
d = new block
e = new tagged
f = new immortal
g = retain a
g = b
g = nil
release unset
retain-autorelease a
retain-return a
g = claim
g = claim a
return g
unsafe-claim
unsafe-claim a
autorelease d
g = retain result
count a
send a
associate a
w = weak a
w = weak-or-nil b
h = load w
load w
load-autorelease w
peek w
y = copy w
z = move y
destroy y
u = unretained a
repeat 3 { many[i] = new }
repeat 3 step 2 { release many[i] }
expect dealloc many, many[2], many[1]
expect dealloc none
on t { push q }
exit t
run-loop { wait }
pop p
expect alive a
expect gone many[1]
expect live 4
expect count a 1
expect z b
expect u a
expect e e
expect unset nil
