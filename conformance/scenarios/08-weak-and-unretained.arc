# After its object goes, a weak variable reads null, and an unretained one dangles.
a = new
w = weak a
u = unretained a
expect w a
release a
expect w nil
expect u a
