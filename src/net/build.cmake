pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET libssl libcrypto)
target_link_libraries(ebb-core PUBLIC PkgConfig::OPENSSL)
