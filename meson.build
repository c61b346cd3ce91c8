project('cushim', version: '0.1.0', meson_version: '>=1.3')

# The proxies are no Python extensions, but they make the wheel one for a single architecture.
python = import('python').find_installation(pure: false)
package = python.get_install_dir() / 'cushim'
build_proxies = [python, files('tools/build_proxies.py'), '--target=' + get_option('target')]

if get_option('editable')
  custom_target(output: 'in-place', command: build_proxies, build_by_default: true, console: true)
  custom_target(
    output: 'cushim.pth',
    command: ['echo', meson.project_source_root()],
    capture: true,
    install: true,
    install_dir: python.get_install_dir(),
  )
  subdir_done()
endif

# In a checkout, cushim/ has a link to each of these. A wheel has copies.
top_folders = ['build_shim', 'generator', 'headers', 'shim', 'templates']
install_data('LICENSE', install_dir: package)
foreach folder : top_folders
  install_subdir(folder, install_dir: package, exclude_directories: '__pycache__')
endforeach

# meson excludes by exact path only, so Python's caches have to be listed.
caches = run_command(
  'sh',
  '-c', 'cd cushim && find . -name __pycache__ | cut -c 3-',
  check: true,
).stdout().split()
install_subdir(
  'cushim',
  install_dir: python.get_install_dir(),
  exclude_directories: top_folders + caches + ['proxies'],
  exclude_files: top_folders + ['LICENSE'],
)

custom_target(
  output: 'proxies',
  command: [build_proxies, '--out=@OUTPUT@'],
  build_always_stale: true,
  console: true,
  install: true,
  install_dir: package,
)
