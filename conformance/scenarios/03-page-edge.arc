# The first page holds a boundary and 504 objects. The 505th opens a second page,
# and is still the first to go.
push p
repeat 503 { a[i] = new; autorelease a[i] }
last-on-page = new { expect gone first-on-next; expect alive a[502] }
autorelease last-on-page
first-on-next = new
autorelease first-on-next
expect live 505
pop p
expect live 0
