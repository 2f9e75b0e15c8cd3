pkg_check_modules(CIPHERS REQUIRED IMPORTED_TARGET libcrypto)
target_link_libraries(ebb-core PUBLIC PkgConfig::CIPHERS)
