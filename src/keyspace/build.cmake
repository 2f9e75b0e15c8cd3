pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd>=1.4.5)
target_link_libraries(ebb-core PUBLIC PkgConfig::ZSTD)
