# The hooks are the Makefile's targets, so they need the checkout's environment to be active.
default_install_hook_types: [pre-commit, pre-push]
default_stages: [pre-commit]
repos:
  - repo: local
    hooks:
      - id: lint-python
        name: make lint-python
        entry: make lint-python
        language: system
        files: (\.py|^pyproject\.toml)$
        pass_filenames: false
      - id: lint-c
        name: make lint-c
        entry: make lint-c
        language: system
        files: (\.(c|h|cpp|cu)|^\.clang-(format|tidy))$
        pass_filenames: false
      - id: check
        name: make check
        entry: make check
        language: system
        stages: [pre-push]
        always_run: true
        pass_filenames: false
