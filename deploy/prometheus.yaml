# Scrapes the pods of the Helm chart. Give Prometheus the metrics token, and the CA of Tenure's certificate.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: tenure
    scheme: https
    authorization: { credentials_file: /etc/prometheus/tenure/metrics-token }
    # Each pod is asked by its address, and shows the certificate of the Service.
    tls_config: { ca_file: /etc/prometheus/tenure/ca.crt, server_name: tenure.tenure.svc }
    kubernetes_sd_configs:
      - role: pod
        namespaces: { names: [tenure] }
    relabel_configs:
      - source_labels:
          [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: tenure;https
        action: keep
      - { source_labels: [__meta_kubernetes_pod_name], target_label: instance }
