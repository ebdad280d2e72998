fn main() {
    // -Bsymbolic: the library's references to its own entry points must not reach a preload's.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libnvidia-ml.so.1,-Bsymbolic,-z,nodelete");
}
