---
galaxy_info:
  author: The roce-host authors
  description: Install roce-host, and change a batch of hosts or leave it as it was
  license: MIT OR Apache-2.0
  min_ansible_version: "2.19"
  standalone: false
