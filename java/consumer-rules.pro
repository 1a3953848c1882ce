# The native library makes these by name.
-keep class pumice.Native { *; }
-keep class pumice.PumiceException { <init>(...); }
