soak 600
a = new
w = weak a
