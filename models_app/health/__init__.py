"""What Model Health and the overview show: findings, the verdict, charts and storage."""
