INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "redlatch.contrib.django"]
REDLATCH = {"PREFIX": "shop:lock:", "TTL": 15}  # with no "URL", REDLATCH_URL or REDIS_URL

DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite3"}}
ROOT_URLCONF = "urls"
ALLOWED_HOSTS = ["localhost"]
SECRET_KEY = "only-an-example"
