test(
  'tuning and occupancy',
  executable(
    'test_tuning',
    'test_launches.c',
    'test_records.c',
    c_args: '-DSAMPLE_RECORD="@0@"'.format(meson.current_source_dir() / 'record_v1.txt'),
    dependencies: [test_support_dep, unit_test_dep],
  ),
  args: criterion_args,
  env: test_env,
  suite: 'unit',
  timeout: 600,
)

if have_cublaslt_stand_in
  test(
    'tuning the vendor engine',
    executable('tuning_vendor', 'test_vendor.c', dependencies: [test_support_dep, public_test_dep]),
    args: criterion_args,
    env: cuda_driver_env + {'PORTMEM_CACHE_DIR': meson.current_build_dir() / 'cache'},
    depends: cuda_driver_targets,
    suite: 'gemm',
    timeout: 600,
  )
else
  test('tuning the vendor engine', skip, args: skip_args + 'needs the toolkit\'s cublasLt.h')
endif
