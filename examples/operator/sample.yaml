apiVersion: example.com/v1
kind: Website
metadata:
  name: hello
spec:
  image: nginx:1.27
  configMap: hello-pages
  replicas: 2
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hello-pages
data:
  index.html: Hello
