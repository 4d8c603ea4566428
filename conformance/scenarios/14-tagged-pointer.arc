# A tagged pointer has no count, and a weak variable holds it for ever.
push p
t = new tagged
w = weak t
retain-autorelease t
release t
pop p
expect alive t
expect w t
