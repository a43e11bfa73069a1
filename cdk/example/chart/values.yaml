image: public.ecr.aws/nginx/nginx:1.27
replicas: 1
