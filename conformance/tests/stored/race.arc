race 4000 own-count
{ retain a; x = weak a; x = copy w; x = move w; destroy x; release a }
{ w = weak a; w = weak b; w = weak nil; load w; load-autorelease w; autorelease a }
