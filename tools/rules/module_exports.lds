{
  global:
    PyInit_*;
  local:
    *;
};
