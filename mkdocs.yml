site_name: Assay
site_description: A coding agent whose work is done only when the project's own checks say so.
# So that the built site can also be opened from the disk, though without search.
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}
extra_css: [site.css]
markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences
validation:
  anchors: warn
  omitted_files: warn
hooks: [scripts/site_hooks.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            heading_level: 3
nav:
  - Overview: index.md
  - getting-started.md
  - troubleshooting.md
  - Use the agent:
      - chat.md
      - checks.md
      - evidence.md
      - undo.md
      - safety.md
      - models.md
      - instructions.md
      - settings.md
      - extending.md
      - headless.md
  - Get only the verdict:
      - pull-requests.md
      - other-agents.md
  - Use the library:
      - library.md
      - serving.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/chat.md
      - reference/output.md
      - reference/verdict.md
      - reference/toolchains.md
      - reference/undo.md
      - reference/conversations.md
      - reference/rules.md
      - reference/sandbox.md
      - reference/network.md
      - reference/providers.md
      - local-models.md
      - small-models.md
      - reference/instructions.md
      - reference/tools.md
      - reference/hooks.md
      - reference/mcp.md
      - reference/editors.md
      - reference/batch.md
      - reference/library.md
      - reference/api.md
  - About:
      - comparison.md
      - benchmarks.md
      - architecture.md
