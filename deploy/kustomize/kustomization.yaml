# Makes namePrefix and nameSuffix follow the references between Tenure's kinds. List this folder under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations: [name-references.yaml]
