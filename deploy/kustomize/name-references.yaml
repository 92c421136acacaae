# The groups are named, because other projects have kinds of the same names.
nameReference:
  # Objects of tenure.internal/v1
  - group: tenure.internal
    kind: Cluster
    fieldSpecs:
      - { group: tenure.internal, kind: Machine, path: spec/cluster }
      - { group: tenure.internal, kind: Pool, path: spec/template/cluster }
  - group: tenure.internal
    kind: AddressPool
    fieldSpecs:
      - { group: tenure.internal, kind: Machine, path: spec/addressPool }
      - { group: tenure.internal, kind: Pool, path: spec/template/addressPool }
      - { group: tenure.internal, kind: Pool, path: spec/zones/addressPool }
      - { group: tenure.internal, kind: Pool, path: spec/fallbacks/addressPool }
  - group: tenure.internal
    kind: Pool
    fieldSpecs:
      - { group: tenure.internal, kind: Machine, path: spec/adopt/pool }
  # Manifests of tenure/v1
  - group: tenure
    kind: Cluster
    fieldSpecs:
      - { group: tenure, kind: Machine, path: spec/cluster }
      - { group: tenure, kind: Pool, path: spec/template/cluster }
  - group: tenure
    kind: AddressPool
    fieldSpecs:
      - { group: tenure, kind: Machine, path: spec/addressPool }
      - { group: tenure, kind: Pool, path: spec/template/addressPool }
      - { group: tenure, kind: Pool, path: spec/zones/addressPool }
      - { group: tenure, kind: Pool, path: spec/fallbacks/addressPool }
  - group: tenure
    kind: Pool
    fieldSpecs:
      - { group: tenure, kind: Machine, path: spec/adopt/pool }
