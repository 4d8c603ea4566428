# -release deallocates whenever the count falls to zero, even during -dealloc.
a = new { local = retain self }
release a
