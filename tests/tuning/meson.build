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
