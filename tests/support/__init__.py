"""What the tests share: fakes of CUDA, programs to run on them, and made-up recordings."""
