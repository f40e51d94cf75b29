#cloud-config
# Sets RoCE up on the first boot. The image, or its repositories, must have the roce-host package,
# whose service follows this file on every boot, also where /var/lib starts empty.
packages: [roce-host]

write_files:
  - path: /etc/roce-host/profile.toml
    permissions: "0644"
    content: |
      preset = "lossless"
      mtu = 9000

# Keep the change last: cloud-init reports only the last command's failure.
runcmd:
  - [roce-host, reapply]
