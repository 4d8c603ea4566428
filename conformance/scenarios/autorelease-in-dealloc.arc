# What a dealloc autoreleases during a pop goes next, in that same pop.
push p
a = new
b = new { c = new; autorelease c }
w = weak a
autorelease a
autorelease b
pop p
expect dealloc b, c, a
expect w nil
