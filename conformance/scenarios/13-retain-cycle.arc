# Two objects that hold each other strongly leak. Making one link weak frees both.
a = new { release a-next }
b = new { release b-next }
a-next = retain b
b-next = retain a
release a; release b
expect dealloc none

parent = new { release parent-child }
child = new { destroy child-parent }
parent-child = retain child
child-parent = weak parent
release child; release parent
expect dealloc parent, child
