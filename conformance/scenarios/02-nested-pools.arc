# Three nested pools drain from the inside out. The middle one spans a page edge.
push outer
a = new; autorelease a
push middle
repeat 600 { b[i] = new; autorelease b[i] }
push inner
c = new; autorelease c
pop inner
expect dealloc c
expect live 601
pop middle
repeat 600 { expect gone b[i] }
expect alive a
pop outer
expect live 0
