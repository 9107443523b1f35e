# For ./dev abi, which keeps a folder here for each release.
executable(
  'formats',
  'formats.c',
  link_with: library_objects,
  dependencies: library_deps,
  include_directories: private_includes,
)

if have_pytest and find_program('abidw', required: false).found()
  test(
    'the guard of compatibility',
    python,
    args: pytest_args + files('test_guard.py'),
    env: test_env + {
      'BUILD_DIR': meson.project_build_root(),
      'PYTHONPATH': meson.project_source_root(),
    },
    depends: libportmem,
    suite: 'slow',
    timeout: 900,
  )
else
  test('the guard of compatibility', skip, args: skip_args + 'needs pytest and libabigail', suite: 'slow')
endif
