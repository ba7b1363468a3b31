/* The C API, and in namespace samebits: functions, members, their statics, types and vtables. */
{
  global:
    samebits_*;
    _ZN8samebits*;
    _ZN[KRO]8samebits*;
    _ZNK[RO]8samebits*;
    _ZZN8samebits*;
    _ZGVZN8samebits*;
    _ZT[ISV]N8samebits*;
  local:
    *;
};
