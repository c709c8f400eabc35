//! A test cluster, test functions, a fault proxy and the contract's checker.
