"""An ordinary Optuna objective, with branches. It needs scikit-learn.

hpsearch run --objective studies/sklearn_objective.py:objective --direction maximize --trials 30
"""

from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

x, y = load_wine(return_X_y=True)  # once per worker


def objective(trial):
    if trial.suggest_categorical("model", ["svm", "tree"]) == "svm":
        model = SVC(C=trial.suggest_float("C", 1e-3, 1e3, log=True))
    else:
        model = DecisionTreeClassifier(max_depth=trial.suggest_int("max_depth", 1, 12))
    return cross_val_score(make_pipeline(StandardScaler(), model), x, y).mean()
