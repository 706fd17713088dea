# Adds the plugin to a profile. Its settings go under this id in the profile's cordis.patch.yml.
- insert:
    - id: dsh-rice-on-a-stick
      name: dsh-rice-on-a-stick
