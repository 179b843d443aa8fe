from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                ("answer", models.TextField(blank=True)),
                ("answer_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="token",
            name="created_by",
            field=models.CharField(blank=True, db_default="", max_length=200),
        ),
        migrations.AddField(
            model_name="token",
            name="rotated_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
