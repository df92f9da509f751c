//! Defines each LAPACK routine as a hidden symbol that forwards to OpenBLAS's prefixed one.

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

// rustc exports every `no_mangle` function from a shared library, but no label made in assembly.
#[cfg(target_os = "linux")]
macro_rules! hidden_label {
    ($name:expr) => {
        concat!(".globl ", $name, "\n.hidden ", $name, "\n", $name, ":")
    };
}
#[cfg(target_os = "macos")]
macro_rules! hidden_label {
    ($name:expr) => {
        concat!(".globl _", $name, "\n.private_extern _", $name, "\n_", $name, ":")
    };
}
#[cfg(windows)]
macro_rules! hidden_label {
    ($name:expr) => {
        concat!(".globl ", $name, "\n", $name, ":")
    };
}

/// `name(character arguments; the rest)`. Fortran takes every argument by pointer, and then the
/// length of each character argument, which `lapack-sys` leaves out.
macro_rules! forward {
    (@pointer $argument:ident) => { *mut std::ffi::c_void };
    (@length $argument:ident) => { usize };
    (@one $argument:ident) => { 1 };
    ($($name:ident($($flag:ident)*; $($argument:ident)*))*) => {$(
        mod $name {
            type Routine = unsafe extern "C" fn(
                $(forward!(@pointer $flag),)*
                $(forward!(@pointer $argument),)*
                $(forward!(@length $flag),)*
            );

            unsafe extern "C" fn call(
                $($flag: forward!(@pointer $flag),)*
                $($argument: forward!(@pointer $argument),)*
            ) {
                static ROUTINE: std::sync::OnceLock<Routine> = std::sync::OnceLock::new();
                let routine = ROUTINE.get_or_init(|| {
                    let name = concat!("scipy_", stringify!($name));
                    // SAFETY: `Routine` is LAPACK's signature, and the library is never closed.
                    *unsafe { crate::library().get::<Routine>(name) }.expect(name)
                });
                // SAFETY: the caller keeps the routine's contract.
                unsafe { routine($($flag,)* $($argument,)* $(forward!(@one $flag),)*) }
            }

            std::arch::global_asm!(".text\n.p2align 2", hidden_label!(stringify!($name)), jump!(), sym call);

            // GNU ld reads each archive once, so ask for the label before it passes this one.
            unsafe extern "C" { fn $name(); }
            #[used]
            static ANCHOR: unsafe extern "C" fn() = $name;
        }
    )*};
}

forward! {
    dgelqf_(; m n a lda tau work lwork info)
    dgeqrf_(; m n a lda tau work lwork info)
    dgesdd_(jobz; m n a lda s u ldu vt ldvt work lwork iwork info)
    dorglq_(; m n k a lda tau work lwork info)
    dorgqr_(; m n k a lda tau work lwork info)
    dpotrf_(uplo; n a lda info)
    dsterf_(; n d e info)
    dsytrd_(uplo; n a lda d e tau work lwork info)
    dtrtrs_(uplo trans diag; n nrhs a lda b ldb info)
}
