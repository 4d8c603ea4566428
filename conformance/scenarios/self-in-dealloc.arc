# A dealloc can retain self, but no weak variable gives or takes it any more.
w = weak nil
a = new {
  local = retain self
  expect w nil
  x = weak self
  expect x nil
}
w = weak a
release a
expect dealloc a
