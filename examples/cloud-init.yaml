#cloud-config
# Sets RoCE up on the first boot. The image, or its repositories, must have the roce-host package,
# whose service brings the settings back on every later boot.
packages: [roce-host]

write_files:
  - path: /etc/roce-host/site.toml
    permissions: "0644"
    content: |
      preset = "lossless"
      mtu = 9000

# Keep the change last: cloud-init reports only the last command's failure.
runcmd:
  - [roce-host, apply, /etc/roce-host/site.toml]
