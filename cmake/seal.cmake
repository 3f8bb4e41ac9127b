# Run at install: appends the core's checksum to it, which tfops/_library/elf.py checks.
set(core "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/tfops/_native/libtfops_core.so")
file(SHA256 "${core}" checksum)
file(APPEND "${core}" "tfops-sha256:${checksum}")
