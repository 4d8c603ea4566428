# A parent owns one child through a property and another as an association.
# The first child points back with a weak variable, which its dealloc destroys.
push p
parent = new
back = weak parent
child = new { expect back nil; destroy back }
note = new
set-atomic parent child
attach parent note
release child
release note
expect dealloc none
release parent
expect dealloc parent, child, note   # the dealloc body, then slots, then associations
pop p
